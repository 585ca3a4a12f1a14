"""An LSTM that reads a trace in both directions."""

from zoo.lstm import LSTM


class BiLSTM(LSTM):
    kinds = ("event_log",)
    both_ways = True
