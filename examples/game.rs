//! A small stateful MCP server: a text adventure. Fetch the key from the dark cellar, and open the
//! vault.
//!
//! Its handlers know of mcp-trace in two places only: `state` after each move, and a `marker` when
//! the quest is done.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};
use rmcp::{Json, ServerHandler, schemars, tool, tool_handler, tool_router};
use serde::{Deserialize, Serialize};

struct Passage {
    from: &'static str,
    direction: &'static str,
    to: &'static str,
}

const PASSAGES: [Passage; 4] = [
    Passage {
        from: "hall",
        direction: "down",
        to: "cellar",
    },
    Passage {
        from: "cellar",
        direction: "up",
        to: "hall",
    },
    Passage {
        from: "hall",
        direction: "north",
        to: "vault",
    },
    Passage {
        from: "vault",
        direction: "south",
        to: "hall",
    },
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
    fn new() -> Self {
        let items = BTreeMap::from([
            ("hall".into(), vec!["lamp".into()]),
            ("cellar".into(), vec!["key".into()]),
            ("vault".into(), vec!["treasure".into()]),
        ]);
        Self {
            room: "hall".into(),
            energy: 20,
            gold: 0,
            inventory: Vec::new(),
            items,
        }
    }

    fn carries(&self, item: &str) -> bool {
        self.inventory.iter().any(|carried| carried == item)
    }

    fn exits(&self) -> impl Iterator<Item = &'static Passage> {
        PASSAGES.iter().filter(|passage| passage.from == self.room)
    }

    #[tracing::instrument(skip_all, fields(room = self.room))]
    fn describe(&self) -> String {
        if self.room == "cellar" && !self.carries("lamp") {
            tracing::warn!("the player has no light");
            return "It is too dark to see.".into();
        }

        let exits: Vec<&str> = self.exits().map(|exit| exit.direction).collect();
        let items = match self.items.get(&self.room) {
            Some(items) if !items.is_empty() => items.join(", "),
            _ => "nothing".into(),
        };
        format!(
            "The {}. You see {items}. Exits: {}.",
            self.room,
            exits.join(", ")
        )
    }

    fn go(&mut self, direction: &str, rules: Rules) -> Result<String, String> {
        let Some(exit) = self.exits().find(|exit| exit.direction == direction) else {
            return Err(format!("There is no exit {direction}."));
        };
        if exit.to == "vault" && !self.carries("key") {
            tracing::info!(door = "vault", "the door stays shut");
            return Err("The vault is locked.".into());
        }
        if self.energy < rules.energy_per_move {
            return Err("You are too tired.".into());
        }

        self.energy -= rules.energy_per_move;
        self.room = exit.to.into();
        Ok(self.describe())
    }

    fn take(&mut self, item: &str, rules: Rules) -> Result<String, String> {
        let items_here = self.items.entry(self.room.clone()).or_default();
        let Some(position) = items_here.iter().position(|here| here == item) else {
            return Err(format!("There is no {item} here."));
        };
        items_here.remove(position);

        if item == "treasure" {
            self.gold += rules.treasure;
            return Ok(format!("You find {} gold.", rules.treasure));
        }
        self.inventory.push(item.into());
        Ok(format!("You take the {item}."))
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
        Self {
            rules,
            world: Arc::new(Mutex::new(World::new())),
        }
    }

    /// Acts on the world, and records the state that this leaves it in.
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
        self.play(|world| world.go(&direction, self.rules))
    }

    #[tool(description = "Pick an item up", annotations(destructive_hint = false))]
    fn take(&self, Parameters(Take { item }): Parameters<Take>) -> Result<String, String> {
        let outcome = self.play(|world| world.take(&item, self.rules));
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
