"""An LSTM that reads a trace in both directions."""

from zoo.lstm import LSTM


class BiLSTM(LSTM):
    kinds = ("event_log",)
    why_not = "suits event logs only: at an ICU hour it would read the future"
    both_ways = True
