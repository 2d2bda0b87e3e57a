//! Requests a file's pieces several at a time, so that a long round trip does not leave the link idle.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesOrdered;
use muster_messages::cluster_op::Piece;
use tokio::time::Instant;

/// Enough for 160 Mbit/s with a round trip of 100 ms.
const MAX_IN_FLIGHT: usize = 8;

/// The site's other answers wait behind the pieces, so no more are requested than arrive in this time.
const MAX_DELAY: Duration = Duration::from_millis(600);

/// The pieces of one file, in order.
pub(super) struct Pieces<R, F: Future> {
    request: R,
    in_flight: FuturesOrdered<F>,
    /// When each piece in flight was requested, and how many were then in flight, with it.
    requests: Vec<(Instant, usize)>,
    /// How many may be in flight.
    window: usize,
    /// Where the next piece to arrive begins.
    position: u64,
    /// The size of the last piece, and that of the file. `None` until a piece has arrived.
    sizes: Option<(u64, u64)>,
}

impl<R, F, E> Pieces<R, F>
where
    R: Fn(u64) -> F,
    F: Future<Output = Result<Piece, E>>,
{
    /// Starts at `offset`. `request` asks for the piece at an offset.
    pub(super) fn new(offset: u64, request: R) -> Self {
        Self {
            request,
            in_flight: FuturesOrdered::new(),
            requests: Vec::new(),
            window: 1,
            position: offset,
            sizes: None,
        }
    }

    /// Returns the next piece, or `None` at the end of the file.
    pub(super) async fn next(&mut self) -> Result<Option<Piece>, E> {
        self.fill_window();
        let Some(piece) = self.in_flight.next().await.transpose()? else {
            return Ok(None);
        };

        let (requested_at, count) = self.requests.remove(0);
        let deliverable = count as f64 * MAX_DELAY.div_duration_f64(requested_at.elapsed());
        self.window = (deliverable as usize).clamp(1, MAX_IN_FLIGHT.min(self.window + 1));

        // The cluster agent chooses the size. If that changes, the later requests have wrong offsets.
        let length = piece.bytes.len() as u64;
        if self.sizes.is_some_and(|(expected, _)| expected != length) {
            self.in_flight = FuturesOrdered::new();
            self.requests.clear();
        }
        self.position += length;
        self.sizes = Some((length, piece.total));
        Ok((length > 0).then_some(piece))
    }

    fn fill_window(&mut self) {
        let (length, total) = self.sizes.unwrap_or((0, u64::MAX));
        while self.in_flight.len() < self.window {
            let offset = self.position + length * self.in_flight.len() as u64;
            if offset >= total {
                return;
            }
            self.in_flight.push_back((self.request)(offset));
            self.requests.push((Instant::now(), self.in_flight.len()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const ROUND_TRIP: Duration = Duration::from_millis(100);
    const FILE_BYTES: usize = 1003;

    /// Downloads a file over a link that takes `per_piece` for each piece. Returns the time that
    /// took, and the longest that one request waited.
    async fn download(per_piece: Duration, size_at: fn(usize) -> usize) -> (Duration, Duration) {
        let file: Vec<u8> = (0..FILE_BYTES).map(|index| index as u8).collect();
        let started = Instant::now();
        let link_free_at = Cell::new(started);
        let longest_wait = Cell::new(Duration::ZERO);

        let request = async |offset: u64| {
            let now = Instant::now();
            link_free_at.set(link_free_at.get().max(now + ROUND_TRIP) + per_piece);
            longest_wait.set(longest_wait.get().max(link_free_at.get() - now));
            tokio::time::sleep_until(link_free_at.get()).await;

            let start = offset as usize;
            let bytes = file[start..FILE_BYTES.min(start + size_at(start))].to_vec();
            let total = FILE_BYTES as u64;
            Ok::<_, ()>(Piece { bytes, total })
        };
        let mut pieces = Pieces::new(3, request);
        let mut received = file[..3].to_vec();
        while let Some(piece) = pieces.next().await.unwrap() {
            received.extend(piece.bytes);
        }

        assert_eq!(received, file);
        (started.elapsed(), longest_wait.get())
    }

    #[tokio::test(start_paused = true)]
    async fn a_fast_link_is_kept_busy_with_a_short_queue() {
        let per_piece = Duration::from_millis(100);

        let (time, longest_wait) = download(per_piece, |_| 10).await;

        assert!(time <= per_piece * 100 + ROUND_TRIP * 2, "{time:?}");
        assert!(longest_wait <= Duration::from_secs(1), "{longest_wait:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_link_carries_one_piece_at_a_time() {
        let per_piece = Duration::from_secs(20);

        let (_, longest_wait) = download(per_piece, |_| 10).await;

        assert_eq!(longest_wait, per_piece + ROUND_TRIP);
    }

    #[tokio::test(start_paused = true)]
    async fn the_file_is_whole_although_the_size_of_its_pieces_changes() {
        download(Duration::from_millis(1), |offset| 7 + offset / 100 % 3).await;
    }
}
