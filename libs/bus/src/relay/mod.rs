//! Carries a session between a user and a site's agent, over core NATS.
//!
//! The user calls [`dial`] with a grant from the coordinator. The agent gets an [`Offer`] from its
//! [`Listener`], and accepts or refuses it. Each side then has a [`Link`].
//!
//! | Module | Does |
//! |---|---|
//! | `handshake` | Exchanges the secrets of a session |
//! | `link` | Moves frames to and from NATS, and sends keep-alives |
//! | `framing` | Turns items into frames and back, and enforces the window. It does no I/O |
//! | `window` | Decides how much may be in flight |
//! | `cipher` | Numbers and encrypts frames |

mod cipher;
mod framing;
mod handshake;
mod link;
mod window;

pub use self::framing::MAX_DATA_BYTES;
pub use self::handshake::{DialError, Listener, Offer, dial};
pub use self::link::{Ending, Link};
