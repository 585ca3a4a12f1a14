# MIMIC-III's item ids. Its laboratory and MetaVision have MIMIC-IV's, so these are CareVue's.
extends: mimic4
variables:
  # Charted. Items 677 and 679 are left out, since they repeat a temperature in the other unit.
  211: heart_rate
  618: respiratory_rate
  615: respiratory_rate
  646: spo2
  51: sbp
  442: sbp
  455: sbp
  6701: sbp
  8368: dbp
  8440: dbp
  8441: dbp
  8555: dbp
  52: map
  443: map
  456: map
  6702: map
  113: cvp
  676: temperature
  678: {name: temperature, unit: °F}
  190: fio2
  3420: fio2
  3422: fio2
  470: oxygen_flow
  506: peep
  535: peak_pressure
  543: plateau_pressure
  682: tidal_volume
  450: minute_volume
  184: gcs_eyes
  723: gcs_verbal
  454: gcs_motor
  762: weight
  763: weight
  581: weight
  807: glucose
  152:
    name: continuous_dialysis
    values: {1: [CVVH, CVVHD, CVVHDF, CAVH, CAVHD, SCUF], 0: [IHD, Peritoneal]}
  # Ventilator modes and oxygen devices
  720: &support
    name: ventilated
    values:
      1: [
        Assist Control, CMV, CPAP, CPAP+PS, Pressure Control, Pressure Support, SIMV, SIMV+PS, TCPCV,
      ]
      0: [
        Bipap Mask, CPAP Mask, Non-Rebreather, Face Tent, Aerosol-Cool, Venti Mask, Hi Flow Neb,
        Medium Conc Mask, Nasal Cannula, None,
      ]
  467: *support
  # Infusions
  30047: norepinephrine
  30120: norepinephrine
  30044: epinephrine
  30119: epinephrine
  30309: epinephrine
  30043: dopamine
  30307: dopamine
  30042: dobutamine
  30306: dobutamine
  30051: vasopressin
  30127: phenylephrine
  30128: phenylephrine
  30125: milrinone
  30131: propofol
  # Outputs
  40055: urine
  40056: urine
  40057: urine
  40069: urine
  40085: urine
  40086: urine
  40094: urine
  40096: urine
  40405: urine
  40428: urine
  40473: urine
  40651: urine
  40715: urine
  43175: urine
