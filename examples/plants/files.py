"""A plant whose points are files in a folder. Put this file in plugins.dir to use it."""

import asyncio
import math

import coldloop
from coldloop.plant import ConfigPath, Contact, LivePlant, LiveTable, ReadPoint, WritePoint


class FilesTable(LiveTable[ReadPoint, WritePoint[ReadPoint]]):
    folder: ConfigPath

    def open(self, settings, link):
        return FilesPlant(self.point_map(settings), link)


class FilesPlant(LivePlant):
    async def start(self):
        self.folder = self.points.settings.plant.folder
        self.connected()
        await self.poll()
        self.task = asyncio.create_task(self.serve())

    def contact(self, now_s):
        return Contact()

    async def serve(self):
        while True:
            await self.ticked.wait()
            self.ticked.clear()
            try:
                await self.write()
            except OSError as error:
                self.failed("A setpoint could not be written", error)
            await self.poll()

    async def poll(self):
        for source in self.points.inputs.values():
            for slot, name in enumerate(source.places.at, source.first):
                try:
                    text = await asyncio.to_thread((self.folder / name).read_text)
                    self.samples.put(slot, source.to_own(float(text)), self.clock.now())
                except (OSError, ValueError):
                    self.samples.put(slot, math.nan, self.clock.now(), "holds no number")

    async def write(self):
        cdus, releases = self.releases()
        for output, place, value in (*releases, *(self.writes() or ())):
            path = self.folder / output.places.at[place]
            await asyncio.to_thread(path.write_text, "auto" if value is None else str(value))
        self.released(cdus)

    async def close(self):
        if hasattr(self, "task"):
            self.task.cancel()
            self.let_go("Coldloop is stopping")
            await asyncio.wait([asyncio.create_task(self.write())], timeout=3)


@coldloop.hookimpl
def coldloop_plants():
    return {"files": FilesTable}
