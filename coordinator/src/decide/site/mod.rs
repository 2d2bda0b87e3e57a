//! What is known of a site, and what follows from it.

mod health;
mod nodes;
mod record;
mod view;

pub(crate) use self::nodes::Census;
pub(crate) use self::record::{SiteAgent, SiteRecord, StoredSites};
pub(crate) use self::view::{HeardAgent, SiteView};

#[cfg(test)]
mod tests;
