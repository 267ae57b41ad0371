"""The networks of PiT's spaces."""

from vitlab.models.pit.networks import PitNetworks

family = PitNetworks()
