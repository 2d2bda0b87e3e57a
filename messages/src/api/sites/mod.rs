//! The requests about sites: `sites` lists them, `site` changes some, and `register` adds those
//! that a deployment has enrolled.

mod change;
mod enrollment;
mod status;

pub use self::change::SiteChange;
pub use self::enrollment::{Dated, EnrolledSites, SiteEnrollment};
pub use self::status::{ProblemReason, SiteProblem, SiteState, SiteStatus};
