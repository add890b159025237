//! A small stateful MCP server: a text adventure. Fetch the key from the dark cellar, and open the vault.
//!
//! Its handlers know of mcp-trace in two places only: `state` after each move, and a `marker` when the quest is done.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};
use rmcp::{Json, ServerHandler, schemars, tool, tool_handler, tool_router};
use serde::{Deserialize, Serialize};

/// From, the direction, and to.
const PASSAGES: [(&str, &str, &str); 4] = [
    ("hall", "down", "cellar"),
    ("cellar", "up", "hall"),
    ("hall", "north", "vault"),
    ("vault", "south", "hall"),
];

/// The numbers of the game. Change one, and a replay shows where it matters.
#[derive(Clone, Copy)]
pub struct Rules {
    pub treasure: u32,
    pub energy_per_move: u32,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            treasure: 100,
            energy_per_move: 1,
        }
    }
}

#[derive(Clone, Serialize, schemars::JsonSchema)]
pub struct World {
    room: String,
    energy: u32,
    gold: u32,
    inventory: Vec<String>,
    items: BTreeMap<String, Vec<String>>,
}

impl World {
    fn carries(&self, item: &str) -> bool {
        self.inventory.iter().any(|carried| carried == item)
    }

    #[tracing::instrument(skip_all, fields(room = self.room))]
    fn describe(&self) -> String {
        if self.room == "cellar" && !self.carries("lamp") {
            tracing::warn!("the player has no light");
            return "It is too dark to see.".into();
        }
        let exits: Vec<_> = PASSAGES
            .iter()
            .filter(|(from, ..)| *from == self.room)
            .map(|(_, way, _)| *way)
            .collect();
        let items = self
            .items
            .get(&self.room)
            .filter(|items| !items.is_empty())
            .map_or("nothing".into(), |items| items.join(", "));
        format!(
            "The {}. You see {items}. Exits: {}.",
            self.room,
            exits.join(", ")
        )
    }
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Go {
    direction: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Take {
    item: String,
}

#[derive(Clone)]
pub struct Game {
    rules: Rules,
    world: Arc<Mutex<World>>,
}

#[tool_router]
impl Game {
    pub fn new(rules: Rules) -> Self {
        let items = [("hall", "lamp"), ("cellar", "key"), ("vault", "treasure")]
            .map(|(room, item)| (room.into(), vec![item.into()]));
        Self {
            rules,
            world: Arc::new(Mutex::new(World {
                room: "hall".into(),
                energy: 20,
                gold: 0,
                inventory: Vec::new(),
                items: items.into(),
            })),
        }
    }

    fn play<T>(&self, action: impl FnOnce(&mut World) -> T) -> T {
        let mut world = self.world.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = action(&mut world);
        mcp_trace::state("world", &*world);
        outcome
    }

    #[tool(description = "Describe the room", annotations(read_only_hint = true))]
    fn look(&self) -> String {
        self.play(|world| world.describe())
    }

    #[tool(
        description = "The whole state of the game",
        annotations(read_only_hint = true)
    )]
    fn get_game_state(&self) -> Json<World> {
        Json(self.play(|world| world.clone()))
    }

    #[tool(
        description = "Walk through an exit",
        annotations(destructive_hint = false)
    )]
    fn go(&self, Parameters(Go { direction }): Parameters<Go>) -> Result<String, String> {
        self.play(|world| {
            let passage = PASSAGES
                .iter()
                .find(|(from, way, _)| *from == world.room && *way == direction);
            let (.., room) = passage.ok_or(format!("There is no exit {direction}."))?;
            if *room == "vault" && !world.carries("key") {
                tracing::info!(door = "vault", "the door stays shut");
                return Err("The vault is locked.".into());
            }
            world.energy = world
                .energy
                .checked_sub(self.rules.energy_per_move)
                .ok_or("You are too tired.")?;
            world.room = (*room).into();
            Ok(world.describe())
        })
    }

    #[tool(description = "Pick an item up", annotations(destructive_hint = false))]
    fn take(&self, Parameters(Take { item }): Parameters<Take>) -> Result<String, String> {
        let outcome = self.play(|world| {
            let here = world.items.entry(world.room.clone()).or_default();
            here.remove(
                here.iter()
                    .position(|lying| *lying == item)
                    .ok_or(format!("There is no {item} here."))?,
            );
            if item == "treasure" {
                world.gold += self.rules.treasure;
                return Ok(format!("You find {} gold.", self.rules.treasure));
            }
            world.inventory.push(item.clone());
            Ok(format!("You take the {item}."))
        });
        if item == "treasure" && outcome.is_ok() {
            mcp_trace::marker("quest complete");
        }
        outcome
    }
}

#[tool_handler]
impl ServerHandler for Game {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("game", "1.0"))
    }
}
