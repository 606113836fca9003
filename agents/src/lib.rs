//! The agent process of hetmr, and both ends of its channel.
