//! `muster ssh` and `muster proxy`: reach one host through its site's agent.
//!
//! | Module | Does |
//! |---|---|
//! | [`ssh`], [`proxy`] | The two commands |
//! | `open` | Opens a session, on a service or with an embedded agent |
//! | `destination` | Turns the arguments into a node or a host |
//! | `streams` | Copies between a session and the standard streams |
//! | `stdio` | Reads and writes a standard stream, whether or not it blocks |
//! | `terminal`, `escape` | Raw mode and the window's size, and the keys that end a session |

mod destination;
mod escape;
mod open;
pub(super) mod proxy;
pub(super) mod ssh;
mod stdio;
mod streams;
mod terminal;
