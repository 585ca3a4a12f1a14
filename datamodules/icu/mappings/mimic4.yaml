# MIMIC-IV's item ids. They serve its own files, and its MEDS form, whose codes hold them.
variables:
  # Charted
  220045: heart_rate
  220210: respiratory_rate
  224690: respiratory_rate
  220277: spo2
  220050: sbp
  220179: sbp
  225309: sbp
  220051: dbp
  220180: dbp
  225310: dbp
  220052: map
  220181: map
  225312: map
  220074: cvp
  223761: {name: temperature, unit: °F}
  223762: temperature
  223835: fio2
  223834: oxygen_flow
  220339: peep
  224695: peak_pressure
  224696: plateau_pressure
  224685: tidal_volume
  224687: minute_volume
  228640: etco2
  220739: gcs_eyes
  223900: gcs_verbal
  223901: gcs_motor
  226512: weight
  224639: weight
  225664: glucose
  227290: {name: continuous_dialysis, value: 1}
  # Ventilator modes and oxygen devices. The invasive ones are those of mimic-code.
  223849: &support
    name: ventilated
    values:
      1: [
        Endotracheal tube, (S) CMV, APRV, APRV/Biphasic+ApnPress, APRV/Biphasic+ApnVol, APV (cmv),
        Ambient, Apnea Ventilation, CMV, CMV/ASSIST, CMV/ASSIST/AutoFlow, CMV/AutoFlow, CPAP/PPS,
        CPAP/PSV, CPAP/PSV+Apn TCPL, CPAP/PSV+ApnPres, CPAP/PSV+ApnVol, MMV, MMV/AutoFlow, MMV/PSV,
        MMV/PSV/AutoFlow, P-CMV, PCV+, PCV+/PSV, PCV+Assist, PRES/AC, PRVC/AC, PRVC/SIMV, PSV/SBT,
        SIMV, SIMV/AutoFlow, SIMV/PRES, SIMV/PSV, SIMV/PSV/AutoFlow, SIMV/VOL, SYNCHRON MASTER,
        SYNCHRON SLAVE, VOL/AC, APV (simv), P-SIMV, VS, ASV,
      ]
      0: [
        Standby, Bipap mask, CPAP mask, DuoPaP, NIV, NIV-ST, High flow nasal cannula,
        Non-rebreather, Face tent, Aerosol-cool, Venti mask, Medium conc mask, Ultrasonic neb,
        Vapomist, Oxymizer, High flow neb, Nasal cannula, None,
      ]
  229314: *support
  226732: *support
  # Laboratory. Item 52033 says what kind of blood a gas was measured in.
  50821: {name: pao2, when: {52033: ART.}}
  50818: {name: paco2, when: {52033: ART.}}
  50820: ph
  50817: {name: sao2, when: {52033: ART.}}
  50816: fio2
  50802: base_excess
  50813: lactate
  50808: ionized_calcium
  50912: creatinine
  51006: bun
  50885: bilirubin
  50883: direct_bilirubin
  50861: alt
  50878: ast
  50863: alp
  50862: albumin
  50954: ldh
  51265: platelets
  51237: inr
  51275: ptt
  51214: fibrinogen
  50983: sodium
  50824: sodium
  50971: potassium
  50822: potassium
  50902: chloride
  50882: bicarbonate
  50868: anion_gap
  50893: calcium
  50960: magnesium
  50970: phosphate
  50931: glucose
  50809: glucose
  51221: hematocrit
  51222: hemoglobin
  51301: wbc
  51250: mcv
  51277: rdw
  51256: neutrophils
  51244: lymphocytes
  51144: bands
  50889: crp
  50910: ck
  50911: ck_mb
  51003: troponin_t
  # Infusions
  221906: norepinephrine
  221289: epinephrine
  221662: dopamine
  221653: dobutamine
  222315: vasopressin
  221749: phenylephrine
  221986: milrinone
  222168: propofol
  # Outputs
  226557: urine
  226558: urine
  226559: urine
  226560: urine
  226561: urine
  226563: urine
  226564: urine
  226565: urine
  226567: urine
  226584: urine
