mod every_kind;
mod files;
mod host_settings;
