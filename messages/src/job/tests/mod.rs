mod every_kind;
mod files;
