import { $, load, onState } from "./console.js";

onState(async (changed) => changed("chain") && $("#chain") && load($("#chain")));
