//! The steps that jobs on nodes share.

mod cordon;
