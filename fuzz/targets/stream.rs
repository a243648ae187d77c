#![no_main]

blocktensor_fuzz::target!(stream);
