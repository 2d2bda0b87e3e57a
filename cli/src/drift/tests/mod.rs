mod fixtures;
mod properties;
mod tables;
