#![no_main]

blocktensor_fuzz::target!(replicas);
