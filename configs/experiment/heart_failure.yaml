# @package _global_
# Heart failure clinical records (Chicco and Jurman 2020): death during follow-up.
defaults:
  - override /data: table
  - override /model: forest
experiment: heart_failure
data:
  url: https://archive.ics.uci.edu/ml/machine-learning-databases/00519/heart_failure_clinical_records_dataset.csv
  credit: Chicco and Jurman 2020, UCI Machine Learning Repository, under CC BY 4.0
  target: DEATH_EVENT
  drop: [time]  # follow-up ends at death, so it gives the outcome away
  labels:
    DEATH_EVENT: death during follow-up
    age: Age
    anaemia: Anaemia
    creatinine_phosphokinase: Creatine kinase
    diabetes: Diabetes
    ejection_fraction: Ejection fraction
    high_blood_pressure: Hypertension
    platelets: Platelets
    serum_creatinine: Serum creatinine
    serum_sodium: Serum sodium
    sex: Male
    smoking: Smoking
  units:
    age: years
    anaemia: yes/no
    creatinine_phosphokinase: U/L
    diabetes: yes/no
    ejection_fraction: "%"
    high_blood_pressure: yes/no
    platelets: /µL
    serum_creatinine: mg/dL
    serum_sodium: mmol/L
    sex: yes/no
    smoking: yes/no
