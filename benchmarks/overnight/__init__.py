"""What a night alone asks of a study: crashes, memory, busy slots and a cluster."""
