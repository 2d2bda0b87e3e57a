//! Messages that an agent took from a queue and would not run.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const KEPT_BYTES: usize = 2048;
const LONGEST_TEXT: usize = 400;

/// The report of a message that an agent refused.
///
/// The agent publishes it on the subject of its calls, and expects no answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Refusal {
    /// When it was last refused.
    pub at: Timestamp,
    /// The agent's name.
    pub agent: String,
    /// The subject on which the message was queued.
    pub subject: String,
    /// Why it was refused.
    pub reason: String,
    /// Its size in bytes.
    pub size: u64,
    /// Its first 2 KiB, in base64.
    pub start: String,
}

impl Refusal {
    /// Describes a refused message, within the size limits.
    pub fn new(at: Timestamp, agent: &str, subject: &str, reason: &str, message: &[u8]) -> Self {
        let start = &message[..message.len().min(KEPT_BYTES)];
        Self {
            at,
            agent: agent.into(),
            subject: subject.into(),
            reason: reason.into(),
            size: message.len() as u64,
            start: BASE64_STANDARD.encode(start),
        }
        .bounded()
    }

    /// Cuts each text to its size limit.
    pub fn bounded(mut self) -> Self {
        let cut = |text: &mut String, bytes| text.truncate(text.floor_char_boundary(bytes));
        cut(&mut self.start, KEPT_BYTES.div_ceil(3) * 4);
        for text in [&mut self.agent, &mut self.subject, &mut self.reason] {
            cut(text, LONGEST_TEXT);
        }
        self
    }
}
