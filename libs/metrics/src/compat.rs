//! Keeps the released API working.

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::server::Server;

// The server was released as unwind safe, which a `parking_lot` lock inside it does not imply. Its
// state is only ever replaced whole.
impl UnwindSafe for Server {}
impl RefUnwindSafe for Server {}
