<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="3.0" modelName="DryHall" instantiationToken="dry-hall-1"
  description="An AI hall of three CDUs on a dry cooler and a trim chiller, unlike Coldloop's model">
  <CoSimulation modelIdentifier="DryHall" canHandleVariableCommunicationStepSize="true"/>
  <UnitDefinitions>
    <Unit name="kW"/>
    <Unit name="degC"/>
    <Unit name="K"/>
    <Unit name="kPa"/>
    <Unit name="L/s"/>
    <Unit name="s"/>
    <Unit name="1"/>
  </UnitDefinitions>
  <ModelVariables>
    <Float64 name="time" valueReference="0" causality="independent" variability="continuous"/>
    <Float64 name="row.load" valueReference="1" causality="input" unit="kW" start="0 0 0"
      description="Heat into each CDU's row of racks">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.supplySet" valueReference="2" causality="input" unit="degC" start="30 30 30">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.dpSet" valueReference="3" causality="input" unit="kPa" start="180 180 180">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="water.set" valueReference="4" causality="input" unit="degC" start="22"/>
    <Float64 name="air.dryBulb" valueReference="5" causality="input" unit="degC" start="15"/>
    <Float64 name="air.wetBulb" valueReference="6" causality="input" unit="degC" start="11"/>
    <Float64 name="row.rated" valueReference="7" causality="parameter" variability="fixed" unit="kW" start="600 400 250"
      description="Full load. The central plant is sized for the sum">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="row.rise" valueReference="8" causality="parameter" variability="fixed" unit="K" start="10.5 11 10"
      description="What full load warms the coolant by, at 180 kPa">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.plateSize" valueReference="9" causality="parameter" variability="fixed" start="1 0.95 0.8"
      description="A factor on the exchanger">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.pumpSize" valueReference="10" causality="parameter" variability="fixed" start="1"
      description="A factor on the pumps' power"/>
    <Float64 name="cdu.valveGain" valueReference="11" causality="parameter" variability="fixed" start="0.04"
      description="Of the supply's PI loop, for each kelvin"/>
    <Float64 name="cdu.valveStroke" valueReference="12" causality="parameter" variability="fixed" unit="s" start="90"
      description="From shut to open"/>
    <Float64 name="cdu.pumpReset" valueReference="13" causality="parameter" variability="fixed" unit="s" start="12"
      description="Of the pressure's PI loop"/>
    <Float64 name="row.pipeTime" valueReference="14" causality="parameter" variability="fixed" unit="s" start="14"
      description="Each way, at 180 kPa"/>
    <Float64 name="row.rackTime" valueReference="15" causality="parameter" variability="fixed" unit="s" start="14"
      description="The racks' heat capacity over their flow"/>
    <Float64 name="cooler.size" valueReference="16" causality="parameter" variability="fixed" start="1"
      description="A factor on the coils"/>
    <Float64 name="cooler.fanSize" valueReference="17" causality="parameter" variability="fixed" start="1"
      description="A factor on the fans' power"/>
    <Float64 name="cooler.padsAbove" valueReference="18" causality="parameter" variability="fixed" unit="degC" start="23"
      description="The pads are wetted above this dry bulb"/>
    <Float64 name="chiller.carnot" valueReference="19" causality="parameter" variability="fixed" start="0.6"
      description="Its part of the ideal COP. 0 for no chiller"/>
    <Float64 name="water.pumpSize" valueReference="20" causality="parameter" variability="fixed" start="1"
      description="A factor on the pump's power"/>
    <Float64 name="water.loopTime" valueReference="21" causality="parameter" variability="fixed" unit="s" start="40"
      description="Each way, at the design's flow"/>
    <Float64 name="row.return" valueReference="22" causality="output" unit="degC">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="row.chip" valueReference="23" causality="output" unit="degC">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.supply" valueReference="24" causality="output" unit="degC">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.dp" valueReference="25" causality="output" unit="kPa">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.flow" valueReference="26" causality="output" unit="L/s">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.valve" valueReference="27" causality="output" unit="1">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="cdu.pumpPower" valueReference="28" causality="output" unit="kW">
      <Dimension start="3"/>
    </Float64>
    <Float64 name="water.supply" valueReference="29" causality="output" unit="degC"/>
    <Float64 name="cooler.fanPower" valueReference="30" causality="output" unit="kW"/>
    <Float64 name="chiller.power" valueReference="31" causality="output" unit="kW"/>
    <Float64 name="water.pumpPower" valueReference="32" causality="output" unit="kW"/>
  </ModelVariables>
  <ModelStructure>
    <Output valueReference="22"/>
    <Output valueReference="23"/>
    <Output valueReference="24"/>
    <Output valueReference="25"/>
    <Output valueReference="26"/>
    <Output valueReference="27"/>
    <Output valueReference="28"/>
    <Output valueReference="29"/>
    <Output valueReference="30"/>
    <Output valueReference="31"/>
    <Output valueReference="32"/>
    <InitialUnknown valueReference="22"/>
    <InitialUnknown valueReference="23"/>
    <InitialUnknown valueReference="24"/>
    <InitialUnknown valueReference="25"/>
    <InitialUnknown valueReference="26"/>
    <InitialUnknown valueReference="27"/>
    <InitialUnknown valueReference="28"/>
    <InitialUnknown valueReference="29"/>
    <InitialUnknown valueReference="30"/>
    <InitialUnknown valueReference="31"/>
    <InitialUnknown valueReference="32"/>
  </ModelStructure>
</fmiModelDescription>
