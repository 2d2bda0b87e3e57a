//! Who may send a request, and from where.

mod origins;
mod sessions;

use axum::http::header::{self, HeaderName};

pub(crate) use self::origins::Origins;
pub(crate) use self::sessions::{Announce, Session, Sessions, random_token};

/// The headers of every response. No script or style can run that is not one of the console's files.
pub(crate) const RESPONSE_HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    // With `no-referrer`, a browser would send the console's own forms with `Origin: null`.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];
