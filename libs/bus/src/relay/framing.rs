//! Turns a session's items into frames and back, and holds both sides to the window.

use std::time::Instant;

use muster_messages::relay::{Frame, Item};
use muster_messages::wire;

use super::cipher::{Cipher, Rejected};
use super::window::{self, Window};

/// The most data in one item. Other traffic on the connection waits behind a whole frame.
pub const MAX_DATA_BYTES: usize = 16 << 10;

/// What each item counts for beyond its size, so that many tiny ones can't fill the memory.
const ITEM_OVERHEAD: u64 = 64;
/// The most that a receiver holds. A sender's last frames may end past its window.
const MAX_UNCONSUMED: u64 = window::MAX_BYTES + 4 * MAX_DATA_BYTES as u64;

/// What a message from NATS turned out to be.
#[derive(Debug, PartialEq)]
pub(super) enum Received {
    /// It is not from the peer.
    Nothing,
    /// The peer's frame. For an item, `total` is what to acknowledge once it is consumed.
    Frame { frame: Frame, total: u64 },
}

/// Why a session can't go on.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Violation {
    #[error("some of the session's data was lost on the way")]
    Gap,
    #[error("the other side sent more than its window allows")]
    Overrun,
    #[error("the other side sent a frame that this version of Muster can't read")]
    Unreadable,
}

/// One side's state.
pub(super) struct Framing {
    cipher: Cipher,
    window: Window,
    /// The bytes of all items that have arrived.
    received: u64,
    /// How many of those the peer has been told are consumed.
    acknowledged: u64,
}

impl Framing {
    pub(super) fn new(cipher: Cipher) -> Self {
        Self {
            cipher,
            window: Window::new(),
            received: 0,
            acknowledged: 0,
        }
    }

    /// Returns whether an item may be sent. Other frames always may.
    pub(super) fn has_room(&self) -> bool {
        self.window.has_room()
    }

    /// Returns the message for a frame, which must then be sent.
    pub(super) fn send(&mut self, frame: &Frame, now: Instant) -> Vec<u8> {
        let plaintext = wire::encode(frame);
        match frame {
            Frame::Item(_) => self.window.on_sent(cost(&plaintext), now),
            Frame::Consumed(total) => self.acknowledged = *total,
            _ => {}
        }
        self.cipher.seal(plaintext)
    }

    /// Takes in a message from the session's subject.
    pub(super) fn receive(&mut self, message: &[u8], now: Instant) -> Result<Received, Violation> {
        let plaintext = match self.cipher.open(message) {
            Ok(plaintext) => plaintext,
            Err(Rejected::Foreign) => return Ok(Received::Nothing),
            Err(Rejected::Gap) => return Err(Violation::Gap),
        };
        let frame = wire::decode(&plaintext).map_err(|_| Violation::Unreadable)?;

        match frame {
            Frame::Item(_) => self.received += cost(&plaintext),
            Frame::Consumed(total) => self.window.on_acknowledged(total, now),
            _ => {}
        }
        if self.received - self.acknowledged > MAX_UNCONSUMED {
            return Err(Violation::Overrun);
        }
        let total = self.received;
        Ok(Received::Frame { frame, total })
    }
}

fn cost(plaintext: &[u8]) -> u64 {
    plaintext.len() as u64 + ITEM_OVERHEAD
}

/// Returns how many bytes of the user's or the host's data an item carries.
pub(super) fn data_bytes(item: &Item) -> u64 {
    match item {
        Item::Data(bytes) | Item::Stderr(bytes) => bytes.len() as u64,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::super::cipher::tests::pair;
    use super::*;

    fn sides() -> (Framing, Framing) {
        let (user, site) = pair();
        (Framing::new(user), Framing::new(site))
    }

    /// Sends a frame, and returns what to acknowledge for it.
    fn pass(frame: &Frame, from: &mut Framing, to: &mut Framing) -> Result<u64, Violation> {
        let now = Instant::now();
        match to.receive(&from.send(frame, now), now)? {
            Received::Frame { frame: got, total } if got == *frame => Ok(total),
            other => panic!("{other:?}"),
        }
    }

    fn data(bytes: usize) -> Frame {
        Frame::Item(Item::Data(vec![0; bytes]))
    }

    #[test]
    fn a_sender_waits_for_a_reader_and_a_reader_that_keeps_up_is_never_overrun() {
        let (mut user, mut site) = sides();
        let full = data(MAX_DATA_BYTES);

        for _ in 0..8 {
            let mut total = 0;
            while user.has_room() {
                total = pass(&full, &mut user, &mut site).unwrap();
            }
            // Keep-alives pass in both directions, and make no room.
            pass(&Frame::Consumed(0), &mut user, &mut site).unwrap();
            pass(&Frame::Consumed(site.acknowledged), &mut site, &mut user).unwrap();
            assert!(!user.has_room());

            pass(&Frame::Consumed(total), &mut site, &mut user).unwrap();
            assert!(user.has_room());
        }
    }

    #[test]
    fn a_sender_that_ignores_its_window_is_stopped_whatever_the_size_of_its_items() {
        for (bytes, most_items) in [(MAX_DATA_BYTES, 70), (0, 16_000)] {
            let (mut user, mut site) = sides();
            let frame = data(bytes);
            let error = (0..most_items).find_map(|_| pass(&frame, &mut user, &mut site).err());

            assert_eq!(error, Some(Violation::Overrun));
        }
    }

    #[test]
    fn a_changed_cut_or_repeated_message_is_never_a_frame_and_any_plaintext_is_survived() {
        let mut random = fastrand::Rng::with_seed(1);
        let now = Instant::now();
        let is_frame = |result| matches!(result, Ok(Received::Frame { .. }));

        for _ in 0..300 {
            let (mut user, mut site) = sides();
            let frame = [data(random.usize(..40)), Frame::Consumed(random.u64(..))]
                [random.usize(..2)]
            .clone();
            let message = user.send(&frame, now);
            let position = random.usize(..message.len());
            let mut changed = message.clone();
            changed[position] ^= random.u8(1..);

            assert!(!is_frame(site.receive(&changed, now)));
            assert!(!is_frame(site.receive(&message[..position], now)));
            assert!(is_frame(site.receive(&message, now)));
            assert!(!is_frame(site.receive(&message, now)));

            // The peer has the key, and may be a site that has been broken into.
            let mut plaintext = wire::encode(&frame);
            let position = random.usize(..plaintext.len());
            plaintext[position] = random.u8(..);
            let result = site.receive(&user.cipher.seal(plaintext), now);
            assert!(result == Err(Violation::Unreadable) || is_frame(result));
        }
    }

    #[test]
    fn a_lost_frame_ends_the_session_and_a_stranger_does_not() {
        let (mut user, mut site) = sides();
        let now = Instant::now();
        assert_eq!(site.receive(&[7; 100], now), Ok(Received::Nothing));

        user.send(&data(1), now);
        assert_eq!(pass(&data(1), &mut user, &mut site), Err(Violation::Gap));
    }
}
