# @package _global_
# BPIC 2011: the cancer type, from a patient's trail of hospital activities.
defaults:
  - override /data: event_log
  - override /model: lstm
experiment: bpic2011
data:
  url: https://data.4tu.nl/file/5ea5bb88-feaa-4e6f-a743-6460a755e05b/6f9640f9-0f1e-44d2-9495-ef9d1bd82218
  cleaning: bpic2011
  target: Diagnosis code
  attributes: ["org:group", Number of executions, Activity code, Producer code, Section]
  static: [Age, Years, Treatment code]
  keep: [Treatment code]  # the paper's input, though it nearly gives one class away
  labels:
    org:group: Department
    years: Time under treatment
  units:
    age: years
    years: years
