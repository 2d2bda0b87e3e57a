//! Operations on a joined node that several kinds of job share.

pub(crate) mod cluster;
