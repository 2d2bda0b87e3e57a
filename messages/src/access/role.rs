//! The roles of users.

use crate::value::choice;

choice!(
    /// What a user may do. Each role includes those before it.
    #[derive(PartialOrd, Ord)]
    #[non_exhaustive]
    UserRole, "a role" {
        /// Reads everything, and changes nothing.
        Viewer = "viewer",
        /// Also runs and controls jobs, except those that can run any code as root.
        Operator = "operator",
        /// Does everything.
        Admin = "admin",
    }
);
