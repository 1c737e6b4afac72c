# A mock cluster of one Wormhole chip. It runs nothing.
arch: { 0: Wormhole }
chips: { 0: [0, 0, 0, 0] }
ethernet_connections: []
chips_with_mmio: [0: 0]
harvesting: { 0: { noc_translation: true, harvest_mask: 1 } }
boards: [[{ board_id: 0x100018000000000 }, { board_type: n150 }, { chips: [0] }]]
