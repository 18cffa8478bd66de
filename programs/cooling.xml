<?xml version="1.0"?>
<!-- Cooling fails if the intake is blocked or two of three pumps fail. The pumps share a rate that
     is uncertain, and a power supply with a standby generator. -->
<opsa-mef>
  <define-fault-tree name="Cooling">
    <define-gate name="NoCooling">
      <or>
        <basic-event name="Intake"/>
        <and>
          <basic-event name="Grid"/>
          <basic-event name="Generator"/>
        </and>
        <atleast min="2">
          <basic-event name="PumpA"/>
          <basic-event name="PumpB"/>
          <basic-event name="PumpC"/>
        </atleast>
      </or>
    </define-gate>
  </define-fault-tree>
  <model-data>
    <define-parameter name="PumpRate" unit="hours-1">
      <lognormal-deviate>
        <float value="1e-5"/>
        <float value="3"/>
        <float value="0.95"/>
      </lognormal-deviate>
    </define-parameter>
    <define-parameter name="PumpFails">
      <exponential>
        <parameter name="PumpRate"/>
        <system-mission-time/>
      </exponential>
    </define-parameter>
    <define-basic-event name="PumpA"><parameter name="PumpFails"/></define-basic-event>
    <define-basic-event name="PumpB"><parameter name="PumpFails"/></define-basic-event>
    <define-basic-event name="PumpC"><parameter name="PumpFails"/></define-basic-event>
    <define-basic-event name="Intake"><float value="0.001"/></define-basic-event>
    <define-basic-event name="Grid"><float value="0.05"/></define-basic-event>
    <define-basic-event name="Generator">
      <label>Tested every 720 hours, and repaired at once</label>
      <periodic-test>
        <float value="1e-4"/>
        <float value="720"/>
        <float value="0"/>
        <system-mission-time/>
      </periodic-test>
    </define-basic-event>
  </model-data>
</opsa-mef>
