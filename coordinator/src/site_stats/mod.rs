//! Has sites measure the nodes that no other agent can read, and passes their readings on.
//!
//! [`muster_messages::site_stats`] describes the exchange. The [`roster`] says which
//! nodes a site has, and [`exchange`] takes its readings of only those.

mod absent;
mod exchange;
mod online;
mod readings;
mod roster;

pub(crate) use self::absent::report_forever;
pub(crate) use self::exchange::SiteStats;
