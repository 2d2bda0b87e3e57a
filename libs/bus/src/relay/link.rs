//! An open session, and the task that moves its frames.
//!
//! The task never waits for the session's reader. So keep-alives flow while the reader is blocked,
//! and only the window stops the peer.

use std::pin::pin;
use std::time::Duration;

use async_nats::{Subject, Subscriber};
use futures::StreamExt;
use muster_messages::failure::{Code, Failure};
use muster_messages::relay::{Frame, Item, SILENCE_LIMIT, Traffic};
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until, timeout, timeout_at};

use super::cipher::Cipher;
use super::framing::{Framing, MAX_DATA_BYTES, Received, data_bytes};
use crate::Bus;

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(3);
/// How long closing may take if the connection is down or the peer does not answer.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// How a session has ended, other than by [`Link::close`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// The peer has closed it, possibly because of a failure on its side.
    Closed(Option<Failure>),
    /// The peer has gone silent or broken the protocol, or NATS has revoked these credentials.
    Broken(Failure),
}

impl Ending {
    /// Returns the failure that has ended the session, if any has.
    pub fn into_failure(self) -> Option<Failure> {
        match self {
            Self::Closed(failure) => failure,
            Self::Broken(failure) => Some(failure),
        }
    }
}

/// One end of a session. It delivers items in order, or else ends.
pub struct Link {
    outgoing: mpsc::Sender<Item>,
    /// Each item, with the total to acknowledge for it. The window bounds this queue.
    incoming: Mutex<mpsc::UnboundedReceiver<(Item, u64)>>,
    consumed: watch::Sender<u64>,
    ending: watch::Receiver<Option<Ending>>,
    closing: oneshot::Sender<Option<Failure>>,
    driver: JoinHandle<Traffic>,
}

/// The subjects on which one side of a session talks.
pub(super) struct Wire {
    pub(super) bus: Bus,
    pub(super) from_peer: Subscriber,
    pub(super) to_peer: Subject,
    /// What messages call the peer.
    pub(super) peer: String,
}

impl Link {
    pub(super) fn start(wire: Wire, cipher: Cipher) -> Self {
        let (outgoing, to_send) = mpsc::channel(1);
        let (arrived, incoming) = mpsc::unbounded_channel();
        let (consumed, to_acknowledge) = watch::channel(0);
        let (ended, ending) = watch::channel(None);
        let (closing, close_request) = oneshot::channel();

        let driver = Driver {
            wire,
            framing: Framing::new(cipher),
            to_send,
            arrived,
            to_acknowledge,
            last_heard: Instant::now(),
            traffic: Traffic::default(),
        };
        Self {
            outgoing,
            incoming: Mutex::new(incoming),
            consumed,
            ending,
            closing,
            driver: tokio::spawn(driver.run(close_request, ended)),
        }
    }

    /// Sends an item, and waits while the peer has no room for it.
    ///
    /// After the session's end it does nothing. [`Link::receive`] and [`Link::ended`] report that.
    pub async fn send(&self, item: Item) {
        let _ = self.outgoing.send(item).await;
    }

    /// Sends bytes of any length, in as many items as it takes.
    pub async fn send_bytes(&self, item: fn(Vec<u8>) -> Item, bytes: &[u8]) {
        for chunk in bytes.chunks(MAX_DATA_BYTES) {
            self.send(item(chunk.to_vec())).await;
        }
    }

    /// Returns the peer's next item, which makes room for more. After the last, it returns the end.
    pub async fn receive(&self) -> Result<Item, Ending> {
        let Some((item, total)) = self.incoming.lock().await.recv().await else {
            return Err(self.ended().await);
        };
        self.consumed.send_replace(total);
        Ok(item)
    }

    /// Waits until the session ends. Some items may still be left to receive.
    pub async fn ended(&self) -> Ending {
        let mut ending = self.ending.clone();
        let seen = ending.wait_for(Option::is_some).await;
        let seen = seen.ok().and_then(|ending| ending.clone());
        seen.unwrap_or_else(|| Ending::Broken(abandoned()))
    }

    /// Ends the session after the items that have been sent, and returns how much it has carried.
    ///
    /// It waits up to 1 s for the peer to confirm, and discards the items that arrive meanwhile.
    pub async fn close(self, failure: Option<Failure>) -> Traffic {
        let _ = self.closing.send(failure);
        self.driver.await.unwrap_or_default()
    }
}

/// The task behind a [`Link`].
struct Driver {
    wire: Wire,
    framing: Framing,
    to_send: mpsc::Receiver<Item>,
    arrived: mpsc::UnboundedSender<(Item, u64)>,
    to_acknowledge: watch::Receiver<u64>,
    last_heard: Instant,
    traffic: Traffic,
}

impl Driver {
    async fn run(
        mut self,
        close_request: oneshot::Receiver<Option<Failure>>,
        ended: watch::Sender<Option<Ending>>,
    ) -> Traffic {
        match self.relay(close_request).await {
            Ok(failure) => {
                let _ = timeout(CLOSE_TIMEOUT, self.close_and_wait_for_peer(failure)).await;
            }
            Err(ending) => {
                ended.send_replace(Some(ending.clone()));
                let _ = timeout(CLOSE_TIMEOUT, self.close(ending.into_failure())).await;
            }
        }
        self.traffic
    }

    /// Moves frames until the session ends, or until the link is closed, with its failure.
    async fn relay(
        &mut self,
        mut close_request: oneshot::Receiver<Option<Failure>>,
    ) -> Result<Option<Failure>, Ending> {
        let notices = self.wire.bus.notices().clone();
        let mut is_logged_out = pin!(notices.logged_out());
        let mut keep_alive = interval(KEEP_ALIVE_INTERVAL);
        keep_alive.set_missed_tick_behavior(MissedTickBehavior::Delay);

        loop {
            let deadline = self.last_heard + SILENCE_LIMIT.duration();
            let frame = tokio::select! {
                Some(message) = self.wire.from_peer.next() => {
                    self.receive(&message.payload)?;
                    continue;
                }
                Some(item) = self.to_send.recv(), if self.framing.has_room() => Frame::Item(item),
                Ok(()) = self.to_acknowledge.changed() => self.acknowledgment(),
                _ = keep_alive.tick() => self.acknowledgment(),
                failure = &mut close_request => return Ok(failure.unwrap_or(Some(abandoned()))),
                () = &mut is_logged_out => return Err(Ending::Broken(logged_out())),
                () = sleep_until(deadline) => return Err(self.silence()),
            };

            // A connection that is down takes only so many messages.
            let sent = timeout_at(deadline, self.send(frame)).await;
            sent.map_err(|_| self.silence())?;
        }
    }

    fn receive(&mut self, message: &[u8]) -> Result<(), Ending> {
        let now = Instant::now();
        let (frame, total) = match self.framing.receive(message, now.into_std()) {
            Ok(Received::Frame { frame, total }) => (frame, total),
            Ok(Received::Nothing) => return Ok(()),
            Err(violation) => return Err(lost(violation.to_string())),
        };
        self.last_heard = now;

        match frame {
            Frame::Item(item) => {
                self.traffic.received += data_bytes(&item);
                let _ = self.arrived.send((item, total));
            }
            Frame::Close(failure) => return Err(Ending::Closed(failure)),
            _ => {}
        }
        Ok(())
    }

    fn acknowledgment(&mut self) -> Frame {
        Frame::Consumed(*self.to_acknowledge.borrow_and_update())
    }

    /// Publishes a frame. If that fails, the peer sees a gap or silence.
    async fn send(&mut self, frame: Frame) {
        if let Frame::Item(item) = &frame {
            self.traffic.sent += data_bytes(item);
        }
        let message = self.framing.send(&frame, std::time::Instant::now());
        let Wire { bus, to_peer, .. } = &self.wire;
        let _ = bus.client().publish(to_peer.clone(), message.into()).await;
    }

    /// Sends the last frame.
    async fn close(&mut self, failure: Option<Failure>) {
        self.send(Frame::Close(failure)).await;
        self.wire.bus.flush().await;
    }

    /// Sends any item that is waiting for room, closes, and waits for the peer's last frame.
    ///
    /// A flush only writes to the socket. If this process then exited while frames still arrive,
    /// the connection would be reset, and NATS could drop what it has not read yet.
    async fn close_and_wait_for_peer(&mut self, failure: Option<Failure>) {
        if let Ok(item) = self.to_send.try_recv() {
            self.send(Frame::Item(item)).await;
        }
        self.close(failure).await;

        while let Some(message) = self.wire.from_peer.next().await {
            let now = std::time::Instant::now();
            match self.framing.receive(&message.payload, now) {
                Ok(Received::Frame {
                    frame: Frame::Close(_),
                    ..
                })
                | Err(_) => return,
                Ok(_) => {}
            }
        }
    }

    fn silence(&self) -> Ending {
        let peer = &self.wire.peer;
        lost(format!("{peer} has not answered for {SILENCE_LIMIT}"))
    }
}

fn lost(message: String) -> Ending {
    let fix = "check the site with `muster sites`, and connect again";
    Ending::Broken(Failure::new(Code::SESSION_LOST, message, fix))
}

fn abandoned() -> Failure {
    let message = "one side has dropped the session without closing it";
    Failure::new(Code::SESSION_LOST, message, "connect again")
}

fn logged_out() -> Failure {
    Failure::new(
        Code::SESSION_LOST,
        "NATS closed the connection, because the credentials were revoked or have expired",
        "get new credentials from `muster enroll`",
    )
}
