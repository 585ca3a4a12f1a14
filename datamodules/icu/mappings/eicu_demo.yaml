# The eICU demo on YAIB's hourly grid, with ricu's variable names.
columns:
  stay: stay_id
  patient: patient_id
  death_time: death_hour
  admission_weight: weight
hourly_rows: true
variables:
  alb: albumin
  be: base_excess
  bicar: bicarbonate
  bili: bilirubin
  bili_dir: direct_bilirubin
  bnd: bands
  ca: calcium
  cai: ionized_calcium
  ckmb: ck_mb
  cl: chloride
  crea: creatinine
  fgn: fibrinogen
  fio2: {unit: "%"}
  glu: glucose
  hgb: hemoglobin
  hr: heart_rate
  inr_pt: inr
  k: potassium
  lact: lactate
  lymph: lymphocytes
  mg: magnesium
  na: sodium
  neut: neutrophils
  o2sat: spo2
  pco2: paco2
  phos: phosphate
  plt: platelets
  po2: pao2
  resp: respiratory_rate
  temp: temperature
  tnt: troponin_t
