"""The words that the checker knows. An underscore joins the words of a phrase."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from coldloop.signals import ZERO_C_K

#: Each quantity that a text can speak of, and its dimension.
DIMENSIONS = {
    **dict.fromkeys(("branch", "supply", "tower", "wet_bulb", "dew_point", "approach"), "K"),
    **dict.fromkeys(("target", "ceiling", "trip"), "K"),
    **dict.fromkeys(("load", "fan", "pump", "cooling"), "W"),
    "dp": "kPa",
    "valve": "1",
}
SETPOINTS = ("supply", "dp", "valve", "tower")
#: What temperatures are measured against.
MARKS = ("target", "ceiling", "trip")
#: In "limited the step to 1.5 K", a number this small is no level.
LARGEST_STEP = 15


class Unit(NamedTuple):
    dimension: str
    scale: float = 1.0
    offset: float = 0.0


class Move(NamedTuple):
    sign: int
    #: "act" takes an object, "drift" does not, "more" compares, and "hold" may mean "ask for".
    form: str
    #: The quantities that the word implies by itself.
    implies: tuple[str, ...] = ()


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _verbs(stems: str) -> str:
    """Each regular verb in all its forms. Forms that no one writes do no harm."""
    forms = []
    for stem in stems.split():
        verb, _, rest = stem.partition("_")
        root, tail = verb.removesuffix("e"), f"_{rest}" if rest else ""
        endings = (f"{r}{end}" for r in (root, verb + verb[-1]) for end in ("ed", "ing"))
        forms += [form + tail for form in (verb, f"{verb}s", f"{root}es", *endings)]
    return " ".join(forms) + " "


CELSIUS = Unit("K", 1, ZERO_C_K)
_UNITS = {
    CELSIUS: "°_c ° c degc deg_c deg degree degrees celsius centigrade degrees_c degrees_celsius "
    "degree_celsius degrees_centigrade",
    Unit("K", 5 / 9, ZERO_C_K - 160 / 9): "°_f f degf deg_f fahrenheit degrees_f "
    "degrees_fahrenheit degree_fahrenheit",
    Unit("K"): "k °_k kelvin kelvins degrees_kelvin",
    Unit("kPa"): "kpa kilopascal kilopascals",
    Unit("kPa", 1e-3): "pa pascal pascals",
    Unit("kPa", 6.894757): "psi psid",
    Unit("kPa", 100): "bar",
    Unit("W"): "w watt watts",
    Unit("W", 1e3): "kw kilowatt kilowatts",
    Unit("W", 1e6): "mw megawatt megawatts",
    Unit("J", 3.6e6): "kwh kilowatt_hours",
    Unit("J", 3.6e9): "mwh megawatt_hours",
    Unit("1", 0.01): "% percent per_cent pct percentage_points percentage_point points pp",
    Unit("s"): "s sec secs second seconds",
    Unit("s", 1e-3): "ms milliseconds",
    Unit("s", 60): "min mins minute minutes",
    Unit("s", 3600): "h hr hrs hour hours",
    Unit("s", 86400): "day days",
    Unit("count"): "cdu cdus units branch branches racks cabinets tick ticks times cycles valves",
    Unit("other"): "rpm gpm lpm l litres liters gallons kg hz v volts amps dollars usd weeks "
    "months years",
}

_THINGS = {
    ("branch",): "return returns return_water return_coolant blade_temperature trend trends",
    ("branch", "load", "valve"): "branch branches rack racks blade blades cabinets servers",
    ("supply",): "supply supplies supply_water supply_coolant coolant_supply water_supply inlet "
    "feed_water",
    ("supply", "branch", "tower"): "water coolant",
    ("dp",): "dp δp pressure pressures differential delta_p pump_head",
    ("valve",): "valve valves share shares flow_share opening",
    ("valve", "dp"): "flow flows",
    ("tower", "fan"): "tower towers cooling_tower cooling_towers tower_water condenser_water",
    ("approach",): "approach",
    ("wet_bulb",): "wet_bulb wetbulb wb outdoor outdoors outside_air ambient weather",
    ("dew_point",): "dew_point dewpoint",
    ("load",): "load loads workload it_power heat_load compute demand branch_power rack_power "
    "server_power",
    ("fan",): "fan fans",
    ("pump", "dp"): "pump pumps pumping",
    ("cooling",): "cooling_power cooling_energy fans_plus_pumps",
    ("cooling", "fan", "pump"): "fans_and_pumps pumps_and_fans fan_and_pump pump_and_fan",
    ("target",): "target targets goal goals",
    ("ceiling",): "ceiling",
    ("trip",): " ".join(
        f"trip_{noun}"
        for noun in ("point", "limit", "temperature", "threshold", "level", "line", "setting")
    ),
}
#: Nouns that name a quantity only when no more exact one stands beside them.
_VAGUE = {
    ("branch",): "temperature temperatures temp temps",
    SETPOINTS: "setpoint setpoints set_point set_points sp",
    ("load", "fan", "pump", "cooling"): "power draw consumption energy",
    ("load", "branch"): "heat",
}

_HEAT = ("branch", "supply", "tower", "wet_bulb")
_MOVES = {
    Move(1, "act"): _verbs(
        "raise increase lift boost bump hike elevate add step_up double triple quadruple "
        "augment amplify strengthen intensify enlarge expand inflate heighten max_out stiffen"
    )
    + "upped",
    Move(-1, "act"): _verbs(
        "lower decrease reduce cut trim shave slash lessen remove back_off halve "
        "curtail scale_back dial_back pare_back cut_back roll_back pull_back depress knock_off"
    )
    + "reduction reductions",
    Move(1, "drift"): _verbs(
        "rise climb grow gain jump surge spike soar escalate pick_up swell rocket skyrocket "
        "leap mount build build_up ascend advance rebound balloon"
    )
    + "rose risen leapt built_up grew grown up upward upwards uptick upturn upswing growth "
    "northward positive",
    Move(-1, "drift"): _verbs("fall drop decline dip sink plunge plummet subside recede slide")
    + _verbs(
        "ease shrink tumble slip shed taper abate sag dwindle collapse slump diminish wane "
        "tail_off ebb descend retreat lose dive nosedive fade slacken weaken come_off"
    )
    + "fell fallen sank sunk slid shrank down downward downwards downtick downturn downswing "
    "negative",
    Move(1, "drift", _HEAT): "warming warmed warms heating heated heats warm_up heat_up "
    + _verbs("warm_up heat_up"),
    Move(-1, "drift", _HEAT): "cooling cooled cools chilled " + _verbs("cool_down cool_off"),
    Move(1, "act", ("valve",)): "opened opens open_up opened_up opening_up widened widening",
    Move(-1, "act", ("valve",)): "closed closes closing narrowed",
    Move(-1, "act", ("dp",)): _verbs("relax"),
    Move(1, "drift", ("fan", "pump")): "sped_up spun_up speeding_up",
    Move(1, "more"): "higher greater more wider",
    Move(-1, "more"): "less",
    Move(1, "more", _HEAT): "warmer hotter",
    Move(-1, "more", _HEAT): "cooler colder",
    Move(0, "drift"): "as_before unchanged unaltered static unmoved no_change untouched flat",
    Move(0, "hold"): "steady stable constant " + _verbs("hold stay remain keep") + "held kept",
}

_RANKS = {
    (1, ("branch",)): "hottest warmest hot_spot hotspot worst",
    (-1, ("branch",)): "coolest coldest",
    (1, ("load",)): "busiest heaviest most_loaded the_most_heavily_loaded the_most_loaded",
    (-1, ("load",)): "lightest least_loaded",
    (1, ()): "highest the_most",
    (-1, ()): "lowest the_least",
}

_EVENTS = {
    "trip": "trip trips tripped tripping overheated overheating overheat over_temperature "
    "overtemperature emergency",
    "leak": "leak leaks leaked leaking leakage spill",
    "fallback": "fallback fallbacks fall_back falls_back fell_back_to_the_baseline fallen_back "
    "fell_back_to_baseline stood_in standing_in stands_in failover failed_over",
    "pause": "pause paused pauses suspended",
    "hand_back": "handed_back hand_back handback bms building_management",
    "alarm": "alarm alarms alarmed alert alerts warning warnings",
    "guard": _verbs("intervene clamp clip overrule curb restrain step_in")
    + "intervention interventions overriding overrode overridden override overrides held_back "
    "capped "
    "limited slewed reined",
    "blind": "blind stale unreadable dropout dropouts dropped_out missing went_dark went_silent "
    "unknown stopped_reporting",
    "fault": _verbs("crash time_out restart reboot")
    + "hung hang timeout timeouts locked_out lockout unresponsive stopped_responding froze",
    "failure": _verbs("fail malfunction stall break_down")
    + "failure failures fault faults faulty faulted offline broke broken died lost glitch",
    "missed": "missed skipped overran overrun",
    "operator": "an_operator the_operator someone somebody",
    "full_cooling": "full_cooling max_cooling maximum_cooling",
    "swap": "swapped swap",
    "incident": _verbs("clog block seize_up jam rupture repair inspect foul flush refill")
    + _verbs("dispatch evacuate migrate retrain recalibrate upgrade cavitate isolate drain")
    + _verbs("acknowledge page bleed scrap reschedule")
    + "summer winter this_season all_time new_record came_online went_offline "
    + _verbs("burn_out obstruct explode sabotage unplug install decommission service clean")
    + "pump_seized pipe_burst ice work_order maintenance technician technicians engineer crew "
    "contractor vendor fire smoke flood "
    "outage blackout brownout power_cut power_loss power_failure generator breaker stuck "
    "blockage filter strainer cavitation corrosion vibration firmware storm thunderstorm rain "
    "heatwave heat_wave chiller chillers shutdown shut_down shut_off switched_off powered_off "
    "manual manually by_hand standby backup spare bypass condensation thermal_throttling "
    "this_morning last_night earlier_today second_time third_time yesterday week weeks month "
    "months year years historical historically history ticket",
}

_CUES = {
    "from": "from",
    "to": "to → into",
    "by": "by",
    "at": "at @ reached reaching reaches reach hit hitting hits",
    "of": "of on in for across",
    "the": "the a an this that these those own both also still now just only already currently "
    "again all_the_way slightly gently further slowly quickly sharply steadily fast back little "
    "bit well very far much flat_out comfortably safely marginally small slight modest its_way way",
    "own": "its their whose 's",
    "it": "it they there them which same",
    "be": "is are was were be been being has have had reads read sits sat stands stood runs ran "
    "running sitting reading = get gets got getting",
    "not": "no not n't never none nothing neither nor without zero_of cannot",
    "hedge": "about around roughly approximately approx nearly almost near ~ ≈ close_to circa",
    "maybe": "will would could should may might can shall must 'll so_that in_order in_case "
    + _verbs("expect predict forecast avoid prevent risk aim hope anticipate project protect")
    + "likely ward_off head_off chance danger lest rather_than instead_of in_place_of",
    "if": "if unless whenever until",
    "generally": "saves costs helps means needs uses lets allows gives improves takes makes "
    "requires carries removes trades",
    "ask": _verbs("ask request propose want call_for suggest recommend push_for wish")
    + "proposal proposals sought tried tries trying desired demanded",
    "sent": "sent send sends applied allowed commanded command delivered issued went_out granted "
    "permitted actual actually really let",
    "chose": _verbs("decide continue opt elect seem appear tend order instruct force manage")
    + "chose chooses told able",
    "start": _verbs("start") + "began begun begins beginning initially outset",
    "finish": _verbs("end finish") + "finishes final finally",
    "go": "did does do went goes go going came comes come made",
    "limit": "limit limits bound bounds floor cap threshold allowed_range permitted_range band",
    "max": "peak peaks peaked peaking max maximum high_of topped_out topping_out",
    "min": "min minimum low_of bottomed bottoming",
    "mean": "mean average averaged averaging averages avg",
    "sum": "total totals totalled totaled totalling combined altogether together",
    "site": "site hall plant overall facility room sitewide",
    "all": "all every each everywhere across_the_board",
    "some": "some several few one most many others other rest remaining elsewhere except apart "
    "another",
    "nth": "next second third among",
    "range": _verbs("range span vary spread") + "between varied varies run_from runs_from ran_from",
    "then": "then later before after afterwards settling settled briefly eventually first "
    "midway "
    "recovered recovering at_one_point",
    "gap": "margin headroom gap difference error deviation offset spread to_spare away step "
    "change changes steps moves excess",
    "word": "heat_source heat_exchanger heat_exchangers data_centre data_center in_response "
    "in_short in_summary",
    "baseline": "baseline",
    "guard": "guard safety_layer",
    "takeover": "took_over taken_over takes_over took_control taken_control takes_control",
    "cause": "due_to caused_by owing_to thanks_to triggered_by because_of result_of following "
    "prompted_by blamed_on attributed_to traced_to",
    "tick": "tick ticks",
    "than": "than versus vs against compared_with compared_to",
    "break": ", : ( ) [ ] — | /",
    "and": "and or & plus with",
    "but": "; but while whilst whereas because since so as although though yet when where "
    "now_that during after_which meanwhile however despite thereby",
    "end": ". ! ? \n",
}
_SIDES = {
    1: "above over > beyond past more_than greater_than at_least north_of in_excess_of "
    + _verbs("exceed surpass breach overshoot cross"),
    -1: "below under < beneath less_than short_of shy_of at_most up_to_only south_of within "
    "clear_of inside",
}
CONTROLLERS = ("ppo", "llm", "hybrid", "predictive")


def _entries(kind: str, table: Mapping[Any, str]) -> Iterator[tuple[str, tuple[str, Any]]]:
    return ((p, (kind, value)) for value, words in table.items() for p in words.split(" ") if p)


#: From a phrase to its kind and its meaning. Later tables win.
PHRASES: dict[str, tuple[str, Any]] = {
    **{phrase: (cue, None) for phrase, (_, cue) in _entries("", _CUES)},
    **dict(_entries("side", _SIDES)),
    **dict(_entries("move", _MOVES)),
    **dict(_entries("rank", _RANKS)),
    **dict(_entries("event", _EVENTS | {name: name for name in CONTROLLERS})),
    **dict(_entries("vague", _VAGUE)),
    **dict(_entries("thing", _THINGS)),
}
UNITS: dict[str, Unit] = {phrase: unit for phrase, (_, unit) in _entries("", _UNITS)}
