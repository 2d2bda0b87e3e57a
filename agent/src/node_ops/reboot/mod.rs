//! Reboots hosts, and tells whether they need it.

mod next_boot;
mod once;
mod request;
mod required;

pub(crate) use self::next_boot::check_next_boot;
pub(crate) use self::once::RebootOnce;
pub(crate) use self::request::reboot;
pub(crate) use self::required::required_because;
