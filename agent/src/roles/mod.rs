//! The contexts that procedures work with, one for each role.
//!
//! A context holds connections and credentials. It knows no kind of job.

pub(crate) mod cluster;
pub(crate) mod site;
