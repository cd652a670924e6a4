"""What a skilled user would write without rhoflow. Each variant does the work once."""
