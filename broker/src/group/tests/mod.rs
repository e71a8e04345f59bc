//! Scenarios and a seeded simulation, over the coordinator alone.

mod classic;
mod consumer;
mod limits;
mod migration;
mod offsets;
mod requests;
mod simulation;
mod stage;
mod transactions;
