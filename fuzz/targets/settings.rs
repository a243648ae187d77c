#![no_main]

blocktensor_fuzz::target!(settings);
