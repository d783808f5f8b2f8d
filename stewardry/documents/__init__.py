"""Reading people's documents as Markdown, and splitting that into the passages that an agent recalls."""
