<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="3.0" modelName="OtherPlant" instantiationToken="other-plant-1"
  description="A liquid-cooled hall of three CDUs, unlike Coldloop's twin">
  <CoSimulation modelIdentifier="OtherPlant" canHandleVariableCommunicationStepSize="true"/>
  <UnitDefinitions>
    <Unit name="kW"/>
    <Unit name="%"/>
    <Unit name="degF"/>
    <Unit name="psi"/>
  </UnitDefinitions>
  <ModelVariables>
    <Float64 name="time" valueReference="0" causality="independent" variability="continuous"/>
    <Float64 name="rack.load" valueReference="1" causality="input" unit="kW" start="0">
      <Dimension start="3"/><Dimension start="3"/>
    </Float64>
    <Float64 name="rack.valve" valueReference="2" causality="input" unit="%" start="33">
      <Dimension start="3"/><Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.supplySet" valueReference="3" causality="input" unit="degF" start="82">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.headSet" valueReference="4" causality="input" unit="psi" start="4">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="tower.basinSet" valueReference="5" causality="input" unit="degF" start="78"/>
    <Float64 name="air.wetBulb" valueReference="6" causality="input" unit="degF" start="68"/>
    <Float64 name="cdu.fouling" valueReference="7" causality="parameter" variability="fixed" start="1"/>
    <Float64 name="rack.outlet" valueReference="8" causality="output" unit="degF">
      <Dimension start="3"/><Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.supply" valueReference="9" causality="output" unit="degF">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="tower.basin" valueReference="10" causality="output" unit="degF"/>
    <Float32 name="tower.fanPower" valueReference="11" causality="output" unit="kW"/>
    <Float64 name="cdu.pumpPower" valueReference="12" causality="output" unit="kW">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="tower.pumpPower" valueReference="13" causality="output" unit="kW"/>
    <Boolean name="floor.wet" valueReference="14" causality="output"/>
  </ModelVariables>
  <ModelStructure>
    <Output valueReference="8"/>
    <Output valueReference="9"/>
    <Output valueReference="10"/>
    <Output valueReference="11"/>
    <Output valueReference="12"/>
    <Output valueReference="13"/>
    <Output valueReference="14"/>
    <InitialUnknown valueReference="8"/>
    <InitialUnknown valueReference="9"/>
    <InitialUnknown valueReference="10"/>
    <InitialUnknown valueReference="11"/>
    <InitialUnknown valueReference="12"/>
    <InitialUnknown valueReference="13"/>
    <InitialUnknown valueReference="14"/>
  </ModelStructure>
</fmiModelDescription>
