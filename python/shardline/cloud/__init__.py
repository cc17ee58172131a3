"""What Dataflow and Vertex AI share: reaching a Google Cloud project, and checking it."""
