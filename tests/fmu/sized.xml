<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="3.0" modelName="Sized" instantiationToken="sized">
  <CoSimulation modelIdentifier="Sized"/>
  <DefaultExperiment stepSize="600"/>
  <ModelVariables>
    <Float64 name="time" valueReference="0" causality="independent" variability="continuous"/>
    <UInt64 name="size" valueReference="1" causality="structuralParameter" variability="fixed" start="2"/>
    <Float64 name="needsStop" valueReference="2" causality="parameter" variability="fixed" start="0"/>
    <Float64 name="onlyStep" valueReference="3" causality="parameter" variability="fixed" start="0"/>
    <Float64 name="setpoint" valueReference="4" causality="input" start="0">
      <Dimension valueReference="1"/>
    </Float64>
    <Float64 name="outlet" valueReference="5" causality="output">
      <Dimension valueReference="1"/>
    </Float64>
  </ModelVariables>
  <ModelStructure>
    <Output valueReference="5"/>
  </ModelStructure>
</fmiModelDescription>
