//! What a real agent announces, and how it answers other parties over NATS.

mod announcements;
mod cluster_agent;
