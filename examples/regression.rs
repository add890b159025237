//! A recorded session as a regression test. Copy this into your server's `tests/`.

use std::process::Command;

use mcp_trace_reconstruct::Replay;

#[test]
fn the_quest_plays_as_it_was_recorded() -> Result<(), mcp_trace_reconstruct::Error> {
    Replay::load("quest.yaml")?
        .run(Command::new(env!("CARGO_BIN_EXE_game-server")))?
        .assert_matches();
    Ok(())
}
