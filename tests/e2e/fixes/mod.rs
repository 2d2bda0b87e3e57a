//! Each fix that a failure suggests works when it is followed.
