# Run it with: mcp-trace replay THIS_FILE -- SERVER_COMMAND
format: 1
name: game
goal: ""
protocol: "2025-11-25"
variables:  # NAME: default, used as ${NAME}; --set NAME=VALUE overrules it
ignore: []  # keys or paths that may differ, such as created_at or state.world.clock
steps:
  - call: look
    expect:
      text: "The hall. You see lamp. Exits: down, north."
    state:
      world: {energy: 20, gold: 0, inventory: [], items: {cellar: ["key"], hall: ["lamp"], vault: ["treasure"]}, room: "hall"}
  - call: take
    arguments: {item: "lamp"}
    expect:
      text: "You take the lamp."
    state:
      world.inventory: ["lamp"]
      world.items.hall: []
  - call: go
    arguments: {direction: "north"}
    expect:
      error: true
      text: "The vault is locked."
  - call: go
    arguments: {direction: "down"}
    expect:
      text: "The cellar. You see key. Exits: up."
    state:
      world.energy: 19
      world.room: "cellar"
  - call: take
    arguments: {item: "key"}
    expect:
      text: "You take the key."
    state:
      world.inventory: ["lamp", "key"]
      world.items.cellar: []
  - call: go
    arguments: {direction: "up"}
    expect:
      text: "The hall. You see nothing. Exits: down, north."
    state:
      world.energy: 18
      world.room: "hall"
  - call: go
    arguments: {direction: "north"}
    expect:
      text: "The vault. You see treasure. Exits: south."
    state:
      world.energy: 17
      world.room: "vault"
  - call: take
    arguments: {item: "treasure"}
    expect:
      text: "You find 100 gold."
    state:
      world.gold: 100
      world.items.vault: []
  - phase: "quest complete"
