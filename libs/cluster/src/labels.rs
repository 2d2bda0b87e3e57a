//! Sets labels on a Node.
