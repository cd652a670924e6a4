"""What a skilled user would write without rhoflow. Each returns a function that does the work once."""
