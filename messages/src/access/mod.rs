//! Who a user is, and what they may do.
//!
//! NATS does not tell a subscriber who has published a message. So a [`User`] is written into the
//! subject of each request, and that user's NATS permissions allow no other subject.
//!
//! ```
//! use muster_messages::access::{Scope, User, UserRole};
//!
//! let scope = Scope::new(Some("shop-1*".parse().unwrap()), None);
//! let user = User::new("ana".parse().unwrap(), UserRole::Operator, scope).unwrap();
//!
//! assert_eq!(user.subject_prefix(), "muster.v1.users.ana.operator@shop-1%");
//! assert_eq!(user.subject_prefix().parse(), Ok(user));
//! ```

mod role;
mod scope;
#[cfg(test)]
mod tests;
mod user;

pub use self::role::UserRole;
pub use self::scope::{ClusterPattern, Scope};
pub(crate) use self::user::SUBJECT_ROOT;
pub use self::user::User;
