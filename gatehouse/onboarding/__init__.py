"""The steps of `gatehouse setup`. Each checks what it is given before it saves anything."""
