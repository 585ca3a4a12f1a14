# @package _global_
# PhysioNet 2012: death in hospital, from the first 48 ICU hours.
experiment: physionet2012
data:
  url: https://www.physionet.org/files/challenge-2012/1.0.0/
