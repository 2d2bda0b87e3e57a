//! Decides what the user's end of a session says about its outcome.

use muster_bus::relay::Ending;
use muster_messages::failure::{Code, Failure};

/// Returns the outcome of a session that the user has closed, or that has broken.
///
/// A user can say only that it was canceled or lost. Other codes would pass it off as a refusal.
pub(super) fn outcome_of(ending: Ending) -> Result<(), Failure> {
    let Some(mut failure) = ending.into_failure() else {
        return Ok(());
    };
    if failure.code != Code::SESSION_CANCELED {
        failure.code = Code::SESSION_LOST;
    }
    Err(failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_can_report_only_a_canceled_or_a_lost_session() {
        let code_after = |code| {
            let ending = Ending::Closed(Some(Failure::new(code, "", "")));
            outcome_of(ending).unwrap_err().code
        };

        assert_eq!(outcome_of(Ending::Closed(None)), Ok(()));
        assert_eq!(code_after(Code::SESSION_CANCELED), Code::SESSION_CANCELED);
        assert_eq!(code_after(Code::SITE_ADDRESS_REFUSED), Code::SESSION_LOST);
    }
}
